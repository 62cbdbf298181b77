"""Values, errors and seams that every other layer shares."""
