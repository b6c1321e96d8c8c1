BREAKS = [
    ("-np.eye(6)[0]", "np.eye(6)[0]"),
    ("np.sqrt(weights)", "np.array(weights)"),
    ("np.linalg.pinv(products)", "products.T"),
]
