"""The `softtree` command. Each command imports the library only once its arguments are parsed."""
