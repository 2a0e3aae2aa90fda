// A classic script, since a module would run only after the page had flashed in the other theme.
try {
  document.documentElement.dataset.theme = localStorage.getItem("skep.theme") ?? "system";
} catch {
  // A browser that refuses storage gets the system's theme.
}
