"""Training a hard tree whose gates have a few terms each."""
