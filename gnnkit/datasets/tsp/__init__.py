"""The source of solved travelling salesman instances."""
