boxcar_test(decode_test LABELS preprocessing LINK boxcar_decode boxcar_draw)
