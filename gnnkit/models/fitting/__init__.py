"""Parts of the networks that fit something before their first epoch."""
