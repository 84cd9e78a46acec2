from jsa_asr.search.compiled import compiled


def test_a_function_with_nowhere_to_be_cached_is_compiled_all_the_same():
    # Numba finds no place for a function without a file, just as for one in a read-only installation.
    double = compiled(eval("lambda x: 2 * x"))
    assert double(21) == 42 and double.signatures
