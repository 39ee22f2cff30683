def tui_ms(host, text):
    return None
