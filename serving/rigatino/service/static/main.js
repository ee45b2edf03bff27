// Entry point. Data flows one way: ui/ and viewer/ call actions/, which change state/, which both of them render.

import { h, render } from "./vendor/preact.js";
import { startAutosave } from "./actions/autosave.js";
import { promptForApiKey } from "./actions/feedback.js";
import { openFiles } from "./actions/files.js";
import { setApiKeyPrompt } from "./api/http.js";
import { App } from "./ui/app.js";
import { bindShortcuts } from "./ui/shortcuts.js";

setApiKeyPrompt(promptForApiKey);
await startAutosave();
render(h(App), document.body);
bindShortcuts();

document.addEventListener("dragover", (event) => event.preventDefault());
for (const type of ["drop", "paste"]) {
  document.addEventListener(type, (event) => {
    const { files } = event.dataTransfer ?? event.clipboardData;
    if (!files.length) return;
    event.preventDefault();
    openFiles([...files]);
  });
}
