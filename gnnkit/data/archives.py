"""Sources that other packages wrote for 0.1.0 import these from here."""

from gnnkit.files.archives import Archive, Limits, Member

__all__ = ["Archive", "Limits", "Member"]
