def test_the_examples_run(manual):
    assert manual("sizes.md")["hw"].cycles >= 37 * 53
