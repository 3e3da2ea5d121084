# streamspk's settings. Every key is optional. Those that are set below show their defaults.
# A relative path is relative to this file. The daemon reads the file again on SIGHUP.

# The state directory. --state and $STREAMSPK_STATE outrank it. Default: ~/.local/share/streamspk
# state: /var/lib/streamspk

# The least confidence at which a turn gets a name; below it, the turn is unknown-N.
# Raise it for fewer wrong names, lower it for fewer unknowns.
least_confidence: 0.8

# Lets SVMs of the enrolled speakers steer the search for changes of speaker. Slower; see docs/evaluation.md.
svm_changes: false

# Where Prometheus scrapes: HOST:PORT, off, or on for 127.0.0.1:10470. It has no authentication.
metrics: on

# Live streams that should always be there. They count as silent even if they never connect.
feeds: []

# How long events can be replayed; null keeps them for ever. The index of turns is never pruned.
keep_events_days: 90

# How long the voiceprint of a stranger on a live stream is kept after they were last heard; null is for ever.
keep_live_voiceprints_days: 90

# Streams open at once. A further one is refused.
max_streams: 500

# A stream ends when its producer has sent nothing for this long.
idle_timeout_s: 30

# debug, info, warning or error.
log_level: info

# The daemon always listens on two ipc sockets in the state directory. These add TCP.
# Beyond loopback it needs keys, which `streamspk keys NAME` makes.
tcp:
  # requests: 0.0.0.0:5570   # producers, `listen` and `status`
  # events: 0.0.0.0:5571     # plain SUB sockets
  # secret_key: daemon.key_secret
  # allowed_keys: [studio.key]

# For `send`, `capture`, `listen` and `status`.
client:
  # connect: server.example.org:5570   # default: the state's own socket
  # daemon_key: daemon.key
  # secret_key: studio.key_secret

  # Live audio that is held while the daemon is away, at 3.8 MB a minute. What is older becomes a gap.
  buffer_s: 300
  # How long the sender of a file waits for the daemon to return. A live source waits for ever.
  wait_s: 300
