"""Holds a small corpus of common knowledge, so that a small model knows some answers unaided."""

from coevo_core.records import TEXT, Item

# A passage, then a question on it and its answer.
_WRITTEN = {
    "France": (
        (
            "France lies in western Europe. Its capital is Paris, which stands on the Seine.",
            "Which river runs through Paris?",
            "the Seine",
        ),
        (
            "The Eiffel Tower is in Paris. It is made of iron and was finished in 1889.",
            "In which year was the Eiffel Tower finished?",
            "1889",
        ),
        (
            "The Alps rise between France and Italy. Their highest peak is Mont Blanc.",
            "What is the highest peak of the Alps?",
            "Mont Blanc",
        ),
    ),
    "Planets": (
        (
            "Eight planets circle the Sun. The largest of them is Jupiter, a giant ball of gas.",
            "Which planet is the largest?",
            "Jupiter",
        ),
        (
            "The planet nearest to the Sun is Mercury. Its year lasts only 88 days.",
            "Which planet is nearest to the Sun?",
            "Mercury",
        ),
        (
            "The red planet is Mars. It owes its colour to the rust in its dusty soil.",
            "Which planet is called the red planet?",
            "Mars",
        ),
    ),
    "Water": (
        (
            "Water is made of hydrogen and oxygen. At sea level it boils at 100 degrees Celsius.",
            "At how many degrees Celsius does water boil?",
            "100",
        ),
        (
            "The largest ocean is the Pacific. It lies between Asia and the Americas.",
            "Which ocean is the largest?",
            "the Pacific\nPacific Ocean",
        ),
        (
            "Frozen water is called ice. Most of the world's ice lies on Antarctica.",
            "Which continent has the most ice?",
            "Antarctica",
        ),
    ),
    "Egypt": (
        (
            "Egypt lies in the north of Africa. Its capital and largest city is Cairo.",
            "What is the capital of Egypt?",
            "Cairo",
        ),
        (
            "The great river of Egypt is the Nile. It flows north into the Mediterranean Sea.",
            "Which river flows through Egypt?",
            "the Nile\nNile River",
        ),
        (
            "The largest pyramid stands at Giza. It was built as a tomb for a king.",
            "Where does the largest pyramid stand?",
            "Giza",
        ),
    ),
    "Animals": (
        (
            "The fastest animal on land is the cheetah. It hunts on the plains of Africa.",
            "What is the fastest animal on land?",
            "the cheetah",
        ),
        (
            "Bees gather nectar from flowers and turn it into honey. A bee has 6 legs.",
            "What do bees make from nectar?",
            "honey",
        ),
        (
            "Kangaroos live in Australia. A mother carries her young in a pouch.",
            "In which country do kangaroos live?",
            "Australia",
        ),
    ),
    "Japan": (
        (
            "Japan is a chain of islands in the east of Asia. Its capital is Tokyo.",
            "What is the capital of Japan?",
            "Tokyo",
        ),
        (
            "The highest mountain in Japan is Mount Fuji. It last erupted in 1707.",
            "What is the highest mountain in Japan?",
            "Mount Fuji\nFuji",
        ),
        (
            "The money of Japan is the yen. The main crop of its farms is rice.",
            "What is the money of Japan called?",
            "the yen",
        ),
    ),
    "The body": (
        (
            "The heart pumps blood around the body. In a human it has 4 chambers.",
            "Which organ pumps blood?",
            "the heart",
        ),
        (
            "The lungs take oxygen from the air. They give off carbon dioxide in return.",
            "Which gas do the lungs take from the air?",
            "oxygen",
        ),
        (
            "An adult has 206 bones. The longest of them is the femur, in the thigh.",
            "What is the longest bone in the body?",
            "the femur",
        ),
    ),
    "Italy": (
        (
            "Italy is a country shaped like a boot. Its capital is Rome, on the Tiber.",
            "What is the capital of Italy?",
            "Rome",
        ),
        (
            "The ancient Romans spoke Latin. From it grew Italian, French and Spanish.",
            "Which language did the ancient Romans speak?",
            "Latin",
        ),
        (
            "The city of Venice is built on islands. People travel its canals by boat.",
            "Which Italian city is known for its canals?",
            "Venice",
        ),
    ),
}
ARTICLES = {title: [passage for passage, _, _ in own] for title, own in _WRITTEN.items()}


def almanac_questions() -> list[Item]:
    return [
        Item(f"{title}-{number}", question, answer, "", TEXT, passage, title)
        for title, own in _WRITTEN.items()
        for number, (passage, question, answer) in enumerate(own, 1)
    ]
