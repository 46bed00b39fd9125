def check_device(d): pass
def choose_on_device(*a): pass
