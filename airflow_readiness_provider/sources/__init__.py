"""The kinds of dependency, and the rows and results that a task names. Each picks the back end that it needs."""
