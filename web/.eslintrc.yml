root: true
extends: eslint:recommended
env: { browser: true, es2020: true }
parserOptions: { ecmaVersion: 2020, sourceType: module }
rules:
  eqeqeq: error
  max-len: [error, 125]
  no-implied-eval: error
  no-shadow: error
  prefer-const: error
  quotes: [error, double]
  semi: error
  # Users' text stays text only as long as nothing is parsed as markup.
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
