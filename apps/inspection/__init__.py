"""Commands with which the demo and acceptance runs look inside a side. Production does not install them."""
