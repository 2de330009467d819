"""Random and TPE searches: their spaces, their draws, and the trials that follow from those."""
