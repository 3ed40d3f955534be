def check_tables(p, e): pass
def observations(s, n): raise n.error("todo")
def tabulated(s, n): raise n.error("todo")
