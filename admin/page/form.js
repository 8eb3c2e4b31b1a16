// The settings form. A field follows the server until it is edited, and only edited fields are sent.

const POLICIES = ["abort", "caller-runs", "discard", "discard-oldest", "block"];
const HINTS = {
  "core-size": "Workers that are kept when idle",
  "max-size": "The most workers that may run",
  "keep-alive-time": "How long a worker beyond core may be idle: 90s, 5m, or a number of seconds",
  queue: "A pool keeps its kind of queue",
  "queue-capacity": "The most tasks that may wait: a number, or unbounded",
  policy: "What becomes of a task that the pool has no room for",
  "eager-growth": "Start workers beyond core when none is idle, not when the queue is full",
  "core-timeout": "Apply the keep-alive to core workers too",
  "stop-on-failure": "End a periodic schedule when one of its runs fails",
  "catch-up": "Run a fixed-rate task once for every tick that it missed",
  "drop-on-shutdown": "Drop the tasks that are not yet due at shutdown",
};

let fieldsMade = 0;
let token = ""; // shared by all the forms, and never stored

class Field {
  element = fromTemplate("field");
  edited = false;
  #input;
  #live;

  constructor(key, value) {
    const id = `field-${++fieldsMade}`;
    this.key = key;
    this.#input = document.createElement(key === "policy" ? "select" : "input");
    if (key === "policy") this.#input.append(...POLICIES.map((name) => new Option(name)));
    else this.#input.type = typeof value === "boolean" ? "checkbox" : "text";
    if (key.endsWith("-size")) this.#input.inputMode = "numeric";
    Object.assign(this.#input, { id, name: key, spellcheck: false });
    this.#input.setAttribute("aria-describedby", `${id}-problem ${id}-live`);
    this.element.querySelector(".problem").id = `${id}-problem`;
    this.element.querySelector(".live").id = `${id}-live`;
    this.element.querySelector(".live").after(this.#input);
    Object.assign(this.element.querySelector("label"), { htmlFor: id, textContent: key });
    this.#input.title = this.element.title = HINTS[key] ?? "";

    this.#input.addEventListener("input", () => {
      this.edited = this.#shown !== String(this.#live);
      this.complain("");
      this.#mark();
    });
  }

  get #shown() {
    return this.#input.type === "checkbox" ? String(this.#input.checked) : this.#input.value.trim();
  }

  // value is what to send. The server judges it, so that the rules are written once.
  get value() {
    if (this.#input.type === "checkbox") return this.#input.checked;
    return /^-?\d+$/.test(this.#shown) ? Number(this.#shown) : this.#shown;
  }

  follow(live, disabled) {
    this.#live = live;
    this.#input.disabled = disabled;
    if (this.edited || this.#input === document.activeElement) this.#mark();
    else if (this.#shown !== String(live)) this.revert();
  }

  revert() {
    this.edited = false;
    if (this.#input.options && !POLICIES.includes(this.#live)) {
      // The application's own handler can be shown and replaced, but not chosen again.
      this.#input.options[POLICIES.length] = Object.assign(new Option(this.#live), { disabled: true });
    }
    this.#input[this.#input.type === "checkbox" ? "checked" : "value"] = this.#live;
    this.complain("");
    this.#mark();
  }

  complain(problem) {
    setText(this.element.querySelector(".problem"), problem);
    this.#input.setAttribute("aria-invalid", Boolean(problem));
    if (problem) this.#input.focus();
  }

  #mark() {
    const live = typeof this.#live === "boolean" ? (this.#live ? "on" : "off") : this.#live;
    this.element.classList.toggle("edited", this.edited);
    setText(this.element.querySelector(".live"), this.#shown === String(this.#live) ? "" : `now ${live}`);
  }
}

class SettingsForm {
  #form;
  #fields = new Map();
  #id;
  #sending = false;
  #appliedAt = 0;

  constructor(form) {
    this.#form = form;
    form.elements.token.value = token;
    form.elements.token.addEventListener("input", ({ target }) => {
      token = target.value;
      for (const other of document.getElementsByName("token")) if (other !== target) other.value = token;
    });
    form.addEventListener("input", () => this.#say(""));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.#sending) this.#submit();
    });
    form.addEventListener("reset", (event) => {
      event.preventDefault();
      for (const field of this.#fields.values()) field.revert();
      this.#say("");
    });
  }

  // follow takes in a report that was asked for at askedAt, unless a change has been applied since.
  follow({ id, duplicate, config, stats }, writable, askedAt) {
    if (askedAt < this.#appliedAt) return;
    this.#id = id;
    let locked = "";
    if (duplicate) locked = "Another pool has this name, so neither can be changed here. Name each with executor.WithName.";
    if (!writable) locked = "Read-only. The application allows changes by passing admin.WithAuthorizer.";
    setText(this.#form.querySelector(".locked"), locked);
    this.#form.querySelector(".actions").hidden = Boolean(locked);

    for (const [key, value] of Object.entries({ ...config, policy: stats.policy })) {
      if (!this.#fields.has(key)) {
        this.#fields.set(key, new Field(key, value));
        this.#form.querySelector(".fields").append(this.#fields.get(key).element);
      }
      const fixed = key === "queue" || (key === "queue-capacity" && value === 0);
      this.#fields.get(key).follow(value, fixed || Boolean(locked));
    }
  }

  async #submit() {
    const edited = [...this.#fields.values()].filter((field) => field.edited);
    if (edited.length === 0) return this.#say("Nothing has been changed.");
    if (/[^\x20-\x7e]/.test(token.trim())) return this.#refuseToken("the token has a character that is not ASCII");
    const changes = Object.fromEntries(edited.map((field) => [field.key, field.value]));
    for (const field of this.#fields.values()) field.complain("");
    this.#say("Applying…");
    this.#sending = true;
    try {
      const report = await request(`?name=${this.#id}`, {
        method: "PATCH",
        headers: { "Content-Type": "application/json", ...(token.trim() && { Authorization: `Bearer ${token.trim()}` }) },
        body: JSON.stringify(changes),
      });
      this.#appliedAt = performance.now();
      this.follow(report, true, this.#appliedAt);
      // What was typed while the request was under way stays.
      for (const field of edited) if (field.value === changes[field.key]) field.revert();
      this.#say(`Applied ${Object.keys(changes).join(", ")}.`, "good");
    } catch (error) {
      this.#explain(error);
    } finally {
      this.#sending = false;
    }
  }

  #explain({ status, key, message }) {
    if (this.#fields.has(key)) {
      this.#fields.get(key).complain(message.slice(`${key}: `.length));
      this.#say("Nothing was applied.", "bad");
    } else if (status === 401 || status === 403) {
      this.#refuseToken(message);
    } else if (status >= 400 && status < 500) {
      this.#say(`Nothing was applied: ${message}.`, "bad");
    } else {
      this.#say(`The change may not have been applied: ${message}.`, "bad");
    }
  }

  #refuseToken(reason) {
    this.#say(`Nothing was applied: ${reason}.`, "bad");
    this.#form.elements.token.focus();
    this.#form.elements.token.select();
  }

  #say(text, tone) {
    setBadge(this.#form.querySelector(".outcome"), text, tone);
  }
}
