"""Tables in other programs' formats."""
