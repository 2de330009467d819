"""Operations that hold most of one layer, so that a backend can fuse it."""
