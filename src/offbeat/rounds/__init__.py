"""The rounds of `improve`: their folder, their data and their candidates."""
