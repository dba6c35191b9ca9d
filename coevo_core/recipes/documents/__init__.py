"""Methods that read a corpus or lean on a frozen judge."""
