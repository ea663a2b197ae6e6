"""What else can be wrong with a data set. Each kind is one file, with a function `find(Inspected) -> Issue`."""
