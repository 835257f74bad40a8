"""The `bridge` command, and the local stack that it runs."""
