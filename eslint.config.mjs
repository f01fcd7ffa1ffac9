// For the web page's scripts: ESLint's recommended rules. The scripts share one scope, so it is tsc
// that finds an unknown name.
import { createRequire } from "node:module";

const { builtinRules } = createRequire(process.argv[1])("eslint/use-at-your-own-risk");
const recommended = [...builtinRules].filter(([, rule]) => rule.meta.docs.recommended);

export default [{
  files: ["cli/export/page/*.js"],
  languageOptions: { sourceType: "script" },
  rules: {
    ...Object.fromEntries(recommended.map(([name]) => [name, "error"])),
    "no-undef": "off",
    "no-unused-vars": ["error", { vars: "local" }],
  },
}];
