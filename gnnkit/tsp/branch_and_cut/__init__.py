"""The exact solver that needs only HiGHS."""
