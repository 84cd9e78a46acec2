# Inexact: draw from the head and the stored state by the target alone.
jsa: {kernel: head_state}
