"""The files that ship in the package. The demo is synthetic speech: see data/demo/README.md."""

from pathlib import Path

DATA = Path(__file__).with_name("data")
VERIFIERS = DATA / "verifiers"  # the fingerprints and calibrations of the known networks
DEMO = DATA / "demo"
ENROLL = DEMO / "enroll"
ADA = ENROLL / "Ada" / "enroll.opus"
BEN = ENROLL / "Ben" / "enroll.opus"
GUEST = DEMO / "guest.opus"  # the conversation's third voice, which the demo does not enroll
CONVERSATION = DEMO / "conversation.opus"
REFERENCE = DEMO / "conversation.rttm"
