"""One module a command. Each has a `command` function that parses, calls one function and prints."""
