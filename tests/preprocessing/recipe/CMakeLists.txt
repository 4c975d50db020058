boxcar_test(recipe_test LABELS preprocessing LINK boxcar_recipe)
