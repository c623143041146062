"""What talks to the operator's model. It runs in a sandbox with the host's network, and never runs a user's code."""
