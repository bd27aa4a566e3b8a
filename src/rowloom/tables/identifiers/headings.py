"""What a column's name says about it. Patterns apply to `words(name)`, and look at the last word, the head noun."""

import re

from rowloom.tables.schema import Name


def words(name: Name) -> str:
    """'CustomerID', 'customer-id' and 'Customer Id' all become 'customer_id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[^\W\d])(?=\d)", " ", str(name))
    return "_".join(re.findall(r"[^\W_]+", spaced.replace("#", " no").lower()))


def singular(name: str) -> str:
    """`words` of a table's name, as it would name one row."""
    return re.sub(r"(?<!s)s$", "", re.sub("(?<=ss|ch|sh|us)es$", "", re.sub("ies$", "y", words(name))))


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({pattern})(_\d+)?$")


_SUBJECTS = (
    "customer|cust|client|user|usr|patient|pat|member|person|individual|subscriber|student|pupil|passenger|"
    "guest|visitor|buyer|shopper|donor|voter|citizen|resident|tenant|borrower|applicant|candidate|participant|"
    "respondent|player|policyholder|cardholder|holder|insured|claimant|household|kunden?|cliente"
)
_WORKERS = "employee|emp|staff|worker|driver|author|owner|contact|sender"
_OTHERS = (
    "manager|supervisor|agent|rep|representative|salesperson|seller|cashier|doctor|physician|nurse|teacher|"
    "recipient|payer|payee|beneficiary|assignee|approver|reviewer|referrer|spouse|mother|father|parent|guardian|kin"
)
_PEOPLE = f"{_SUBJECTS}|{_WORKERS}|{_OTHERS}"
_THINGS = (
    "product|prod|item|article|sku|part|model|brand|category|subcategory|class|type|kind|group|segment|status|state|"
    "reason|source|channel|plan|tier|level|campaign|store|shop|branch|depot|warehouse|site|station|department|dept|"
    "region|district|zone|area|county|city|town|country|currency|language|zip|zipcode|postal|postcode|post|route|"
    "airline|airport|carrier|flight|course|diag|diagnosis|icd|procedure|drug|error|version|track|album|genre|movie|location|"
    "aircraft|plane|tail|vessel|train|machine|sensor"
)
_ID = "id|key|pk|fk|sk|uid|uuid|guid|identifier"
_NUMBER = "number|num|no|nr|nbr|nummer|code|ref|reference|hash|token"

ID = _ending(_ID)
SERIAL = _ending(rf"{_NUMBER}|serial")
NUMBERED = _ending(rf"{_NUMBER}|index|idx|row|serial|unnamed|[a-z]+(id|key|num|no)")
THING = _ending(rf"({_THINGS})s?(_?({_ID}|{_NUMBER}|name|title))?")
SORT = _ending(
    r"(job|occupation|profession|role|industry|sector|special(i?ty)|compan(y|ie)|organi[sz]ation|manufacturer|make|"
    r"school|university|hospital|team|province|village|suburb|neighbou?rhood|borough|origin|dest(ination)?|port|"
    r"species|variety|breed|nationality|ethnicity|race|religion|colou?r|browser|stadt|ort|land|ville|pays|ciudad|"
    r"pa[ií]s|cities|countries)s?(_?(name|title))?"
)
CODE = _ending("code")
_POSTCODE = "zip(_?code)?|post(al)?_?code|postal|plz|postleitzahl|c[oó]d(e|igo)_postal|cep|pin_?code"
POSTCODE = _ending(_POSTCODE)
PLACE = _ending(
    rf"({_POSTCODE}|city|town|village|suburb|district|county|state|province|region|stadt|ort|ville|ciudad)(_?(name|code))?"
)

PERSON = _ending(rf"{_PEOPLE}|(created|updated|modified|approved|assigned|sold)_(by|to)")
ONLY_PERSON = re.compile(rf"^({_PEOPLE}|[a-z]+ed_by)$")
PERSON_ID = _ending(rf"({_PEOPLE}|subject|account|acct)_?({_ID})")
PERSON_NUMBER = _ending(rf"({_PEOPLE})_?({_NUMBER})")
SUBJECT = _ending(rf"({_SUBJECTS})(_?({_ID}|{_NUMBER}))?|subject_?id")
WORKER = _ending(rf"({_WORKERS}|account|acct)(_?({_ID}|{_NUMBER}))?")
THIRD_PARTY = re.compile(rf"(^|_)({_OTHERS}|by|to|company|support|{_THINGS})(_|$|id$)")

GIVEN_NAME = _ending(r"(first|given|middle|fore|nick|christian|f)_?name|name_(first|given)|vorname|pr[eé]nom")
FAMILY_NAME = _ending(r"(last|family|sur|maiden|l)_?name|name_(last|family)|nachname|apellidos?")
FULL_NAME = _ending(rf"({_PEOPLE}|full|display|legal|billing|shipping)s?_?name")
_NAME = "name|nom|nombre|nome|naam"
ANY_NAME = _ending(_NAME)
ONLY_NAME = re.compile(f"^({_NAME})$")
EMAIL = _ending(r"e?_?mail(_?addr(ess)?)?")
PHONE = _ending(
    rf"([a-z]*phone|tel|telefon[eo]?|mobile?|cell|fax|msisdn|whatsapp|contact)(_?({_NUMBER}|home|work|office|main))?"
)
ADDRESS = _ending(r"[a-z]*address(_?line)?|addr|street(_name)?|adresse|anschrift|stra(ss|ß)e|direcci[oó]n")
ACCOUNT = _ending(
    r"(ssn|sin|nino?|nhs|mrn|iban|pan|cpf|passport|social_security|licen[cs]e_plate|imei|vin)"
    rf"(_?({_ID}|{_NUMBER}))?|account|acct|(credit|debit)_?card|"
    rf"(account|acct|card|cc|policy|licen[cs]e|tax|vat|national|insurance|birth|record|loyalty)_?({_ID}|{_NUMBER})"
)
LIFE_EVENT = re.compile("birth|born|dob|hire|join|regist|enrol")
LOGIN = _ending(r"(user|screen)_?name|login|handle")
SECRET = _ending(r"(password|passwd|pwd|secret|api_key|token)(_hash)?")
TEXT = _ending(r"(note|comment|remark|description|message|review|complaint|memo)s?|feedback|text|body|bio|summary")


def is_known(name: Name) -> bool:
    """Whether this is a heading that says what its column holds."""
    known = (THING, SORT, PERSON, ID, SERIAL, ANY_NAME, GIVEN_NAME, FAMILY_NAME, EMAIL, PHONE, ADDRESS, LOGIN, TEXT)
    return any(pattern.fullmatch(words(name)) for pattern in known)
