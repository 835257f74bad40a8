"""The Go live page, which takes a new scope from its flags to cutover."""
