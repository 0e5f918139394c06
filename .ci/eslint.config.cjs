module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["tools/verifier/*.js"], languageOptions: { globals: require("globals").browser } },
];
