// The root component, which renders the store's state.

import { html, useLayoutEffect, useState } from "../vendor/preact.js";
import { getDocument, getState, subscribe } from "../state/store.js";
import { Dialog } from "./dialogs.js";
import { Header } from "./header.js";
import { ResultSection, ReviewSection } from "./review-panel.js";
import { BandSection, FillSection, MaskSection } from "./settings-panel.js";
import { Stage } from "./stage.js";
import { ToolOptions, ToolRail } from "./tools.js";

export function App() {
  const [state, setRenderedState] = useState(getState());
  useLayoutEffect(() => subscribe(setRenderedState), []);
  const properties = { state, doc: getDocument() };
  const { doc } = properties;

  return html`<div
    id="app"
    data-has-document=${doc !== null}
    data-panel-open=${state.isPanelOpen}
    data-busy=${state.task !== null}
  >
    <${Header} ...${properties} />
    ${doc && html`<${ToolRail} ...${properties} /><${ToolOptions} ...${properties} />`}
    <${Stage} ...${properties} />
    ${
      doc &&
      html`<aside id="panel" aria-label="Settings and review">
        <${MaskSection} ...${properties} />
        ${doc.source.bands && html`<${BandSection} ...${properties} />`}
        <${FillSection} ...${properties} />
        ${doc.snapshot.fills.length > 0 && html`<${ResultSection} ...${properties} />`}
        <${ReviewSection} ...${properties} />
      </aside>`
    }
    ${state.dialog && html`<${Dialog} key=${state.dialog.type} dialog=${state.dialog} />`}
    <input id="file-input" type="file" hidden />
  </div>`;
}
