"""The `inspect_scopes` command, which acceptance runs read. Production does not install it."""
