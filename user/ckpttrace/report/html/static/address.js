// The address holds the open tab and each timeline's zoom, as in #checkpoint-8&zoom=10,15. The page follows it.

const address = () => new URLSearchParams(location.hash.slice(1));
const tabInAddress = () => [...address().keys()].map((id) => document.getElementById(id)).find((found) => found?.matches("[data-tab]"));

/** A null removes its key. Back undoes the change, unless it is to `replace` the one before. */
function setAddress(changes, replace = false) {
  const entries = Object.entries({ ...Object.fromEntries(address()), ...changes }).filter(([, value]) => value !== null);
  const hash = entries.sort().map(([name, value]) => (value ? `${name}=${value}` : name)).join("&");
  if (hash !== location.hash.slice(1)) history[replace ? "replaceState" : "pushState"](null, "", `#${hash}`);
  followAddress();
}

function followAddress() {
  const named = tabInAddress();
  for (const group of document.querySelectorAll(".tabs")) {
    const tabs = [...group.querySelectorAll(":scope > [data-tab]")];
    const open = tabs.includes(named) ? named : (tabs.find((tab) => "chosen" in tab.dataset) ?? tabs[0]);
    for (const tab of tabs) tab.hidden = tab !== open;
    for (const button of group.querySelectorAll(":scope > nav button")) button.ariaPressed = String(button.value === open.id);
    for (const list of group.querySelectorAll(":scope > nav select")) list.value = open.id;
  }
  for (const box of document.querySelectorAll(".timeline")) box.timeline?.follow();
}

function openTab(id) {
  const open = tabInAddress();
  setAddress({ ...(open && { [open.id]: null }), [id]: "" });
}

function visit(id) {
  openTab(id);
  document.getElementById(id).parentElement.scrollIntoView();
}
