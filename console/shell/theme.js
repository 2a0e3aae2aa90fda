import { segments } from "../lib/widgets.js";

export function themeSwitch() {
  return segments(
    "Theme",
    [
      ["system", "System theme", "system"],
      ["light", "Light theme", "light"],
      ["dark", "Dark theme", "dark"],
    ],
    document.documentElement.dataset.theme ?? "system",
    choose,
  );
}

/** @param {string} theme first-paint.js reads it back. */
function choose(theme) {
  document.documentElement.dataset.theme = theme;
  try {
    localStorage.setItem("skep.theme", theme);
  } catch {
    // Without storage, the choice lasts until the page is reloaded.
  }
}
