"""Reading files of any origin: archives, downloads, text, sheets and pickles."""
