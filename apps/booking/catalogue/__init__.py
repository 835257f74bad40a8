"""Resources, mirrored or our own: what they are called, how rooms divide, and when they are closed."""
