// Light or dark: as the system has it, until the user chooses.

const KEY = "msq.theme";
const toggle = document.getElementById("theme");
const system = matchMedia("(prefers-color-scheme: dark)");

const current = () => localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");

function apply() {
  document.documentElement.dataset.theme = current();
  toggle.textContent = current() === "dark" ? "Light theme" : "Dark theme";
}

toggle.addEventListener("click", () => {
  localStorage.setItem(KEY, current() === "dark" ? "light" : "dark");
  apply();
});
system.addEventListener("change", apply);
apply();
