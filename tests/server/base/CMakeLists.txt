boxcar_test(server_base_test LABELS server LINK boxcar_server_base)
