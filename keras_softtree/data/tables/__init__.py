"""Tables: opening their files, deciding how each column is read, and reading it so from then on."""
