"""One-shot search, which trains a supernet that holds every operation on every edge.

A one-shot method has three parts. Its hypergradient rule (`bilevel.Rule`) moves the architecture parameters
α. Its mixing (`mixing.Mixing`) turns α into the operations' weights. Its discretisation
(`discretisation.Discretisation`) turns the trained supernet into one cell. `search_loop` runs any such three,
and `methods` names the published combinations.
"""
