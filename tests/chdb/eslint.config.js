import eslint from "../../viewer/node_modules/@eslint/js/src/index.js";

export default [eslint.configs.recommended];
