"""The hard trees of a table's forest, grown by gradient boosting, and their blend with the soft."""
