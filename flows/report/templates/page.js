const form = document.querySelector("form");
const plain = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

function filter() {
  const { round, reason, words, count } = form.elements;
  const questions = [...document.querySelectorAll(".question")];
  for (const question of questions) {
    question.hidden = !(
      ["", question.dataset.round].includes(round.value) &&
      ["", question.dataset.reason].includes(reason.value) &&
      plain(question.querySelector("summary").textContent).includes(plain(words.value))
    );
  }
  const shown = questions.filter((question) => !question.hidden);
  count.value = `${shown.length} of ${questions.length} shown`;
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  // After Back or a reload, the browser refills the form only once this script has run.
  addEventListener("pageshow", () => setTimeout(filter));
}
