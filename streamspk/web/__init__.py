"""`streamspk web`: the review and live pages, and the HTTP interface for programs."""
