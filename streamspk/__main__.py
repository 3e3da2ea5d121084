"""`python -m streamspk`, the same as the `streamspk` command."""

from streamspk.cli.main import main

if __name__ == "__main__":
    main()
