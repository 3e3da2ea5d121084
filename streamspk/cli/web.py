"""The command `web`."""

import sys
from typing import Annotated

import typer

from streamspk.cli.options import ConfigOption, StateOption, open_state, tell
from streamspk.cli.results import LeastConfidenceOption, chosen_filter, usage

app = typer.Typer()


@app.command()
def web(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to listen. Port 0 takes a free one.")
    ] = "127.0.0.1:10471",
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The address that browsers use, behind a proxy."),
    ] = None,
    origins: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-origin",
            metavar="URL",
            help="A site whose pages may read /api/events and /api/now. It can be repeated.",
        ),
    ] = None,
    only_urls: Annotated[
        bool, typer.Option("--urls", help="Only print the URLs, with their tokens.")
    ] = False,
    renew: Annotated[
        bool, typer.Option("--new-tokens", help="Replace both tokens, and shut out the old ones.")
    ] = False,
    least_confidence: LeastConfidenceOption = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Review the archive and watch the streams in a browser."""
    from streamspk.web.addresses import Addresses
    from streamspk.web.tokens import Tokens

    with usage():
        addresses = Addresses.parse(listen, url, origins or [])
    opened, settings = open_state(state, config)
    with opened:
        least_confidence = chosen_filter(settings, least_confidence).least_confidence
        tokens = Tokens(opened.path, renew)

    def print_urls(base: str) -> None:
        print(f"Open {base}?token={tokens.full}")
        print(f"Read-only, for captions and programs: {base}caption?token={tokens.read_only}")
        sys.stdout.flush()

    if only_urls:
        print_urls(addresses.base_url)
        return
    from streamspk.web.serve import bind, serve

    with bind(addresses) as listener:
        addresses = addresses.at_port(listener.getsockname()[1])
        print_urls(addresses.base_url)
        if not addresses.is_loopback:
            tell("warning: other machines can connect, and tokens and audio travel unencrypted.")
        serve(listener, addresses, tokens, opened.path, least_confidence)
