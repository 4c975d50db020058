boxcar_test(graph_test LABELS engine LINK boxcar_graph)
