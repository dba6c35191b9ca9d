"""What each role reads, by subject. All come in two styles: `paper` and `examples`."""
